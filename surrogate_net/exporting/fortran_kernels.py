"""A layer in standard Fortran, in the shape for which gfortran keeps a group of neurons' sums in registers."""

from surrogate_net.arrays import Array
from surrogate_net.core.activations import Activation
from surrogate_net.exporting.code import Writer
from surrogate_net.exporting.kernels import GROUP, Kernels, even_groups, in_groups
from surrogate_net.exporting.language import Lines, indented


class FortranKernels(Kernels):
    def _block_layer(self, writer: Writer, rows: Array, activation: Activation) -> tuple[Array, Lines]:
        """Each neuron has its own array of sums and its own loop over the points, so one weight is live at a time.

        gfortran would interleave two inputs, and run out of registers. No directive forbids that, but it leaves alone
        a loop whose steps it cannot count.
        """
        lanes, inputs, neurons = self.lang.lanes, len(rows) - 1, rows.shape[1]
        body, runs = [], even_groups(neurons, GROUP)
        writer.routine.scalars["c"] = "index"
        for first, end, size in runs:
            sums = [f"s{size}{g}" for g in range(size)]
            writer.routine.arrays |= dict.fromkeys(sums, ("real", lanes))
            start, weight = f"{inputs + 1}*j + {size * inputs}", f"{inputs + 1}*j + {size}*c"
            products = [f"{s}(m) = {s}(m) + w({weight} + {g})*x({lanes}*c + m)" for g, s in enumerate(sums)]
            lines = [
                *writer.points([f"{s}(m) = w({start} + {g})" for g, s in enumerate(sums)]),
                "c = 0",
                f"do while (c*c < {inputs**2}_int64) ! over the inputs, in a form that is not unrolled",
                *indented([*(line for product in products for line in writer.points([product])), "c = c + 1"]),
                "end do",
                *writer.points([f"y({lanes}*(j + {g}) + m) = {s}(m)" for g, s in enumerate(sums)]),
            ]
            body += writer.loop("j", end, lines, size, first)
        return in_groups(rows, runs), body + self._activate(writer, f"{lanes}*{neurons}", activation)
