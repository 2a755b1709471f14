description = "Installs nothing, and is ready when its dependencies are."
