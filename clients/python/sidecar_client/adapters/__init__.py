"""One module for each framework. Each imports its framework, which the extra of the same name installs."""
