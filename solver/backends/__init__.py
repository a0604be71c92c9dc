"""What runs the equations: NumPy, compiled loops on CPUs and MPI ranks, and CUDA."""
