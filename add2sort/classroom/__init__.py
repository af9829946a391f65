"""`add2sort assign` and `add2sort grade`. docs/grading.md describes them for instructors.

A *submission* is one handed-in file. A *mark* is the outcome of one exercise in it, such as
"passed", and earns *points*. A student's *grade* is the number that goes to the learning management
system (*LMS*), which is Canvas or Moodle.

Setting work
    assign.py            the command: write the students' notebook and the autograder
    assignments.py       a lesson or a private file of exercises, and its marking scheme
    gradescope.py        pack the autograder, and run it on Gradescope (with scripts/)

Grading, in the order in which a submission passes through
    grade.py             the command: its saved settings, and which gradebook gets each file
    archives.py          list the files in folders, zips and tars
    submissions.py       read the code of a notebook or a script, without running it
    autograde.py         find each answer, and share the answers among grader processes
    grader_process.py    a process that runs the checks, within limits of time and memory
    sandbox.py           bubblewrap around the workers, which alone run students' code
    seccomp.py           a network filter for Gradescope, where bubblewrap may not run
    marks.py             the outcome of one exercise, and of one submission
    gradebook.py         the CSV file that the instructor edits, and the record beside it
    gradebook_row.py     one row: the computed cells, and the instructor's overrides
    feedback_files.py    a text file for each submission
    summary.py           an HTML page about the whole class

Exchanging files with an LMS
    lms.py               read rosters, and the names of downloaded files
    student_matching.py  which student each row belongs to
    final_grades.py      one grade for each student, and the two files to upload
    spreadsheets.py      read and write CSV files as spreadsheets do
"""
