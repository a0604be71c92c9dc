! {{ mark }} Link it with the closure, and pass it the path of the check vectors.
program eddyfold_check
    use, intrinsic :: iso_fortran_env, only: real64, wp => real{{ precision[-2:] }}
{% for name in names %}
    use {{ name }}_module, only: closure{{ loop.index }} => {{ name }}
{% endfor %}
    implicit none
    integer, parameter :: rows = {{ rows }}, inputs = {{ inputs }}, outputs = {{ outputs }}
    real(real64) :: table(inputs + {{ names|length }}*outputs, rows)
    real(wp) :: y(outputs, rows)
    character(4096) :: path
    integer :: file, wrong
    logical :: failed = .false.

    call get_command_argument(1, path)
    open(newunit=file, file=trim(path), status="old", action="read")
    read(file, "(/)")
    read(file, *) table
{% for name in names %}
    call closure{{ loop.index }}(rows, real(table(:inputs, :), wp), y)
    call report("{{ name }}", table(inputs + {{ loop.index0 }}*outputs + 1:inputs + {{ loop.index }}*outputs, :))
{% endfor %}
    if (failed) stop 1

contains

    subroutine report(name, expected)
        character(*), intent(in) :: name
        real(real64), intent(in) :: expected(:, :)
        wrong = count(.not. abs(y - expected) <= {{ limit }}*spread(maxval(abs(expected), 2), 2, rows))
        print "(a, ': ', i0, ' of ', i0, ' values differ')", name, wrong, size(y)
        failed = failed .or. wrong > 0
    end subroutine
end program
