"""A Fortran module that calls exported C, for the integer instructions and shuffles that Fortran cannot ask for."""

from collections.abc import Sequence

from surrogate_net.arrays import Array
from surrogate_net.exporting.c import C
from surrogate_net.exporting.fortran import Fortran
from surrogate_net.exporting.language import Interface, Routine

_INTERFACE = """
interface
    pure subroutine {name}_c_point(x, y, fallen) bind(c, name="{name}_c_point")
        use, intrinsic :: iso_c_binding
        real(c_{real}), intent(in) :: x(*)
        real(c_{real}), intent(out) :: y(*)
        integer(c_int64_t), intent(inout) :: fallen(*)
    end subroutine
    pure subroutine {name}_c_rows(n, x, y, fallen) bind(c, name="{name}_c_rows")
        use, intrinsic :: iso_c_binding
        integer(c_int64_t), value :: n
        real(c_{real}), intent(in) :: x(*)
        real(c_{real}), intent(out) :: y(*)
        integer(c_int64_t), intent(inout) :: fallen(*)
    end subroutine
end interface"""

_FUNCTION = """\
void {name}({count}const {real} *x, {real} *y, int64_t *fallen)
{{
    ptrdiff_t count;
    {callee}x, y, &count);
    *fallen = count;
}}"""


class FortranWithC(C):
    """The module has the procedures of the plain Fortran one."""

    companions = ("_c.c",)
    reserved = Fortran.reserved
    comments, identifiers = Fortran.comments, Fortran.identifiers

    def files(self, interface: Interface, data: dict[str, Array], routines: Sequence[Routine]) -> list[str]:
        (point, rows), names = routines[-2:], (f"{self.name}_c_point", f"{self.name}_c_rows")
        head = _INTERFACE.format(name=self.name, real=self.real).splitlines()
        public = [
            _FUNCTION.format(name=names[0], count="", real=self.real, callee=f"{point.name}("),
            _FUNCTION.format(name=names[1], count="int64_t n, ", real=self.real, callee=f"{rows.name}((ptrdiff_t)n, "),
        ]
        module = Fortran(self.name, self.precision).module(interface, head, names, body=[], directive="")
        return [module, self.source(interface, data, routines, public)]
