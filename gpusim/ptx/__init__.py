"""CUDA C++ kernels on the CPU.

NVIDIA's compiler turns the C++ into PTX, its assembly language, and that is run with NumPy: each
instruction for thousands of threads at once. So templates, vector types and rounding are the
compiler's own. An access that would leave its array raises, and an instruction that is not
modelled raises `NeedsGPU`.

    parsing, linking, flow     from the text to one kernel's basic blocks
    registers, spaces          the state of the threads
    integers ... printing      the instructions
    waiting, machine           which threads run next
    log, ordering              what a trace is made of
    synchronisation            which accesses are flags, and which are plain data
"""
