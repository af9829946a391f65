"""Downloads and rosters in the forms that Canvas and Moodle give them."""

import csv
import io


def _csv(rows):
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode("utf-8-sig")


def canvas_name(number, upload, file, late=False):
    return f"{number:02}student_{'LATE_' * late}{1000 + number}_{upload}_{file}"


def canvas_gradebook(numbers, grades=None):
    """`grades` has what Canvas already holds for Homework 1, by the student's number."""
    start = ["Student", "ID", "SIS User ID", "SIS Login ID", "Section"]
    rows = [
        [*start, "Quiz (70)", "Homework 1 (71)", "Current Score"],
        [*[""] * 6, "Manual Posting", ""],
        ["    Points Possible", *[""] * 4, "5.00", "10.00", "(read only)"],
    ]
    for n in numbers:
        student = [f"{n:02}, Student", 1000 + n, f"00{n}", f"s{n:02}", "GPU"]
        rows.append([*student, "3.00", (grades or {}).get(n, ""), "60"])
    return _csv([*rows, ["Student, Test", 999, "", "0a1b", "GPU", "", "", ""]])


def moodle_name(number, file, name=""):
    return f"{name or f'Student {number:02}'}_{500 + number}_assignsubmission_file/{file}"


def moodle_worksheet(numbers, **columns):
    """Each of `columns`, such as Group, is a list that has a cell for each student."""
    rows = [
        {
            "Identifier": f"Participant {500 + n}",
            "Full name": f"Student {n:02}",
            "Email address": f"s{n:02}@example.org",
            "Status": "Submitted for grading",
            "Grade": "",
            "Maximum Grade": "100.00",
            "Grade can be changed": "Yes",
            "Last modified (submission)": "Monday, 2 March 2026, 9:00 AM",
            "Last modified (grade)": "-",
        }
        | {name.replace("_", " "): cells[at] for name, cells in columns.items()}
        for at, n in enumerate(numbers)
    ]
    header = rows[0] if rows else ["Identifier", "Grade", "Last modified (grade)"]
    return _csv([header, *(row.values() for row in rows)])


def moodle_gradebook(last_names):
    rows = [["Student", name, "", f"s{n}@example.org", "-"] for n, name in enumerate(last_names, 1)]
    return _csv([["First name", "Last name", "ID number", "Email address", "Course total"], *rows])
