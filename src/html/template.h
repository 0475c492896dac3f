// The page without its data, as two strings. scripts/embed_page.py makes them from web/.
#pragma once

extern const unsigned char page_before_data[];
extern const unsigned char page_after_data[];
