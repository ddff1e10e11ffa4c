"""Names that break careless addresses and pages."""

MARKUP = "<script>window.hit=1</script><img src=x onerror=window.hit=1>"
DATASET = "films/2024 é"
ODD_USERS = ["a/b c", "..", "名前?#&=%2F+", "<b>x</b>"]
ODD_ITEMS = ["x/../y", "007", "🎬 100%", '"quoted"']
