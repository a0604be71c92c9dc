"""The step on an NVIDIA GPU. Each class here does the job of one on the CPU, from the same expressions."""
