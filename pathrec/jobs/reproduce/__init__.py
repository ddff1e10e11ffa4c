"""Running a paper's protocol, and setting its figures beside ours."""
