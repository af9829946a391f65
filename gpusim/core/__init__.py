"""What the two back ends, `triton_ir` and `ptx`, share. Nothing here imports either of them.

hardware, grid          the limits of the simulated card; how programs and threads are numbered
memory                  the tensors that a launch may touch, at made-up addresses
number_formats          floats and integers as a GPU holds and rounds them
launching               one running launch, the simulator's settings, and observers
access_log              the loads, stores and atomics of a launch, recorded for a trace
races, costs            what is found in that log, and what is counted in it
launch_record           a finished launch, as the caller of a trace sees it
faults, errors          what stops a kernel; what is no fault of the code
source, libraries       lines of the user's code, and which code is the user's
poison, pytrees, seeding, text     tensors, random numbers and numbers in messages
"""
