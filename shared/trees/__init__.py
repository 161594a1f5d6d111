"""Program trees for genetic programming: encoding, types, generation, parsing and execution."""
