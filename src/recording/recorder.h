// Writes a recording while it is being taken. One thread of its own names new addresses and
// another appends to the file, so the calls that add samples never wait for DWARF or the disk.
#pragma once

#include "base/setup.h"
#include "placement/image_set.h"

typedef struct Recorder Recorder;

// Fails if a recording could not be written at `path`. Changes nothing.
bool recorder_check_path(const char *path, GError **error);

// Moves a file that is already at `path` to PATH.old. `images` must outlive the recorder.
Recorder *recorder_open(const char *path, const RecordingSetup *setup, ImageSet *images,
                        GError **error);

// Add each page once, here and to the ImageSet, before the first sample that refers to it.
void recorder_add_page(Recorder *recorder, const CodePage *page);
void recorder_add_sample(Recorder *recorder, const Sample *sample);
void recorder_set_totals(Recorder *recorder, const RecordingTotals *totals);

// A caution about how far to trust this recording, which every view shows.
void recorder_add_warning(Recorder *recorder, const char *text);

// A named moment, such as a reset of the guest.
void recorder_add_mark(Recorder *recorder, int64_t time_ns, const char *name);

// A line that the guest printed, without its end.
void recorder_add_console_line(Recorder *recorder, int64_t time_ns, const char *text);

// False once a write has failed; recorder_close() then says why.
bool recorder_healthy(Recorder *recorder);

// Writes what is left, with the images' final placements and names, and frees the recorder.
// Call image_set_finish() first.
bool recorder_close(Recorder *recorder, GError **error);
