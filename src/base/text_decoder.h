// Turns text that begins with a byte order mark, as Windows saves it, into UTF-8 without one.
// Any other bytes pass unchanged: no encoding is guessed.
#pragma once

#include <glib.h>

typedef struct TextDecoder TextDecoder;

TextDecoder *text_decoder_new(void);
void text_decoder_free(TextDecoder *decoder);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TextDecoder, text_decoder_free)

// Appends the next bytes to `text`, decoded. Part of a character, or of the mark, is held back
// until the rest comes. Invalid UTF-16 becomes U+FFFD.
void text_decoder_feed(TextDecoder *decoder, const void *bytes, size_t size, GString *text);
