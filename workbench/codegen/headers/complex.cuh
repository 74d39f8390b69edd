// Complex numbers.
