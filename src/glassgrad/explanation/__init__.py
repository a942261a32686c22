"""Shows the work: one real forward pass and backward sweep, written out as a worked solution.

program ──running──> tape ──assembly──> Work ──narration──> Document ──outputs──> text, LaTeX…
                                         │         ↑
                                         └─rules───┘   the engine's own rules, run on symbols
"""

from glassgrad.explanation.solution import Explanation, explain, explain_program

__all__ = ["Explanation", "explain", "explain_program"]
