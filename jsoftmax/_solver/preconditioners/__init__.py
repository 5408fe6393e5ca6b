"""The preconditioners. Each is a subclass of `base.Preconditioner` in a file of its own.

`factored`, `low_rank` and `hessian` are the matrices that they build.
"""
