"""Computes array expressions without their temporaries: in kernels, or unrolled if the arrays are tiny."""
