"""The hot loops that need the compiler's help, and the decorators that compile all of them."""
