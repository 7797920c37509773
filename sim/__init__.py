"""Virtual time, stand-ins for the ports, and a rendered scene with known cameras."""
