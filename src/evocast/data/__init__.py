"""Files and frames to series; their clock; the roles of rows; how columns are prepared."""
