"""Finding the copies among pictures, so that no figure is measured on what the model has seen.

`marks` describes each picture in a few numbers, `groups` joins those that belong together, and
`fingerprints` keeps enough in the model file to recognise the training images later.
"""
