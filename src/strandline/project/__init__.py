"""The project file."""

from strandline.project.loading import load_project
from strandline.project.model import Project

__all__ = ["Project", "load_project"]
