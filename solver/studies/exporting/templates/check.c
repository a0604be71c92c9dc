/* {{ mark }} Link it with the closure, and pass it the path of the check vectors. */

#include <math.h>
#include <stdio.h>

enum { ROWS = {{ rows }}, INPUTS = {{ inputs }}, OUTPUTS = {{ outputs }}, WIDTH = INPUTS + {{ names|length }}*OUTPUTS };
typedef {{ "float" if precision == "float32" else "double" }} eddyfold_real;
typedef void eddyfold_rows(size_t n, const eddyfold_real *x, eddyfold_real *y);
eddyfold_rows {{ names|join(", ") }};

static double eddyfold_table[ROWS][WIDTH];

static int eddyfold_differs(const char *name, eddyfold_rows *function, int first)
{
    static eddyfold_real x[ROWS*INPUTS], y[ROWS*OUTPUTS];
    int i, c, wrong = 0;
    for (i = 0; i < ROWS*INPUTS; i++) x[i] = (eddyfold_real)eddyfold_table[i/INPUTS][i%INPUTS];
    function(ROWS, x, y);
    for (c = 0; c < OUTPUTS; c++) {
        double size = 0;
        for (i = 0; i < ROWS; i++) size = fmax(size, fabs(eddyfold_table[i][first + c]));
        for (i = 0; i < ROWS; i++) wrong += !(fabs(y[OUTPUTS*i + c] - eddyfold_table[i][first + c]) <= {{ limit }}*size);
    }
    printf("%s: %d of %d values differ\n", name, wrong, ROWS*OUTPUTS);
    return wrong > 0;
}

static int eddyfold_read(const char *path)
{
    FILE *file = fopen(path, "r");
    int i, whole = file && fscanf(file, "%*[^\n] %*[^\n]") == 0;
    for (i = 0; whole && i < ROWS*WIDTH; i++) whole = fscanf(file, "%lf,", &eddyfold_table[i/WIDTH][i%WIDTH]) == 1;
    return whole;
}

int main(int argc, char **argv)
{
    if (argc != 2 || !eddyfold_read(argv[1])) {
        fputs("give the path of the whole _check.csv file\n", stderr);
        return 2;
    }
    return {% for name in names %}eddyfold_differs("{{ name }}", {{ name }}, INPUTS + {{ loop.index0 }}*OUTPUTS){{ ";" if loop.last else "\n        | " }}{% endfor %}

}
