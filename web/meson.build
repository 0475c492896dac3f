# The page's scripts, in the order in which they are joined into one.
web_scripts = files(
  'decode.js',
)
