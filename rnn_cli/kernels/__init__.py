"""Fused CPU recurrences: NumPy arrays in, NumPy arrays out, and no knowledge of Keras.

`cells` has the equations, `driver` the loops over time, `simd` the vector instructions, and
`recurrence` the layout of a batch. `stack` joins a recurrence with `lookup` and `pooling`.
"""
