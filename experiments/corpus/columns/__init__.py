"""The user's own columns of a manifest, such as age or education, which a model reads only when they are named."""
