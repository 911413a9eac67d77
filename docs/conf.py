project = "sklearn_plm"
extensions = ["myst_parser", "sphinx.ext.autodoc", "numpydoc"]
exclude_patterns = ["_build", "results"]
default_role = "literal"
myst_heading_anchors = 3
numpydoc_show_class_members = False
autodoc_typehints = "none"
html_theme_options = {"page_width": "1150px", "description": "Partially linear models and checks"}
