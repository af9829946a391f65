"""`add2sort assign` and `add2sort grade`. docs/grading.md describes them for instructors.

A *submission* is one handed-in file. A *mark* is the outcome of one exercise in it, such as
"passed", and earns *points*. A student's *grade* is the number that goes to the learning management
system (*LMS*), which is Canvas or Moodle.

`assign` and `grade` are the two commands, and both start from `assignments`. In `grade`, a
submission passes through these modules:

    reading      archives -> submissions
    marking      autograde -> grader_process -> a worker in the sandbox, which alone runs its code
    recording    marks -> gradebook_row -> gradebook, feedback_files and summary
    for the LMS  lms -> student_matching -> final_grades

On Gradescope, `gradescope` reads and marks in the same way, and writes a report of its own.
"""
