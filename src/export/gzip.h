// A gzip stream into a file.
#pragma once

#include <glib.h>
#include <stdio.h>

typedef struct Gzip Gzip;

Gzip *gzip_new(FILE *out);
// Empties `bytes`.
void gzip_take(Gzip *gzip, GString *bytes);
// Ends the stream and frees it.
void gzip_finish(Gzip *gzip);
