"""Built-in combinatorial problems, one self-contained package each."""
