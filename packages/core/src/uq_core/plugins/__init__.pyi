from .registry import install_command as install_command
