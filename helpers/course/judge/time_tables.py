"""The table that sets a submission's times beside its peers'."""

from helpers import units
from helpers.bench.sweep_results import Sweep, disturbance_notes, ratio_text
from helpers.bench.timing import Clock
from helpers.show.display import Table


def time_table(times: Sweep, clock: Clock = "device") -> Table:
    """The first contender's times, and how many times faster than each peer that is."""
    own, *peers = times.contenders
    rows = []
    for n, mine in times.curve(own).items():
        row = [units.count(n), mine.on(clock).text]
        for peer in peers:
            if theirs := times.curve(peer).get(n):
                row += [theirs.on(clock).text, ratio_text(times.speedups(own, peer, clock)[n])]
            else:
                row += ["", ""]
        rows.append(row)
    header = ["size", own, *(cell for peer in peers for cell in (peer, "speed-up"))]
    note = f"Median {clock} time, {times.cache} L2, {times.origin}. Above 1×, {own} is faster."
    doubts = disturbance_notes(point.timing.on(clock) for point in times.points)
    return Table(header, rows, "\n".join([note, *times.missing(), *doubts]))
