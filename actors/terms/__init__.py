"""Configuration, and the definitions that all actors share, such as *fresh* and *finished*."""
