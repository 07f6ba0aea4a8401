from diffraction import stills, sweep

__all__ = ["stills", "sweep"]
