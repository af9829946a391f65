"""What `verify_kernel`, `verify_add` and `verify_sort` return."""

from dataclasses import dataclass
from typing import Any

from helpers.show.display import Notice, ShownAsNotice


@dataclass(frozen=True, repr=False)
class Report(ShownAsNotice):
    passed: bool
    message: str
    inputs: tuple[Any, ...] = ()  # the smallest failing input that was found
    position: int | None = None  # the first wrong position in the flattened result
    detail: str = ""
    needs_gpu: bool = False
    values_only: bool = False  # it passed, but its kernels could not be traced

    def __bool__(self) -> bool:
        return self.passed

    def require(self) -> "Report":
        """Raise if the verification failed, so that a notebook or a test stops here."""
        if not self.passed:
            raise AssertionError(repr(self))
        return self

    def notice(self) -> Notice:
        if self.needs_gpu:
            return Notice("info", "Not verified: needs a GPU.", self.message)
        if self.passed:
            title = "Verified, for values only." if self.values_only else "Verified."
            return Notice("good", title, self.message, self.detail)
        return Notice("bad", "Wrong.", self.message, self.detail)
