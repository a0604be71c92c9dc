"""The grid, its fields and their halo cells, the language of stencils, and the interface of a back end."""
