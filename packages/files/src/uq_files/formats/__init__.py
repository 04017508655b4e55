"""One reader for each family of formats. None runs code or follows a link out of its folder."""
