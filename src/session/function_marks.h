// Learns when the guest enters the start and the stop function: from the plugin if QEMU has it,
// and else by breakpoints.
#pragma once

#include "channel/mark_channel.h"
#include "qemu/guest.h"

typedef struct FunctionMarks FunctionMarks;

// One of the names may be NULL. Call it before the sampler is opened, which may depend on the
// plugin's gate. Appends what the user should hear to `notes`.
FunctionMarks *function_marks_open(Guest *guest, ImageSet *images, char *const names[MARK_COUNT],
                                   GPtrArray *notes, GError **error);
void function_marks_free(FunctionMarks *marks);

// Call it once the sampler is open, whose gdbstub connection it may share. `counting` refuses
// breakpoints. Sets *warning to a constant text, or leaves it.
bool function_marks_prepare(FunctionMarks *marks, bool counting, const char **warning,
                            GError **error);

// Begins to wait for that mark. The stop mark follows a start mark without being asked for.
void function_marks_await(FunctionMarks *marks, MarkRole role);

// Call it every few milliseconds, between samples.
bool function_marks_poll(FunctionMarks *marks, GError **error);

// When the mark came, by clock_now_ns(); 0 if it has not.
int64_t function_marks_time(const FunctionMarks *marks, MarkRole role);

// How many blocks QEMU translated on the way to the stop mark, in a guest whose translated code it
// dropped for qprof's sake. 0 in one that qprof started, and without the plugin.
uint64_t function_marks_retranslated(const FunctionMarks *marks);

// Whether the mark cannot come, for want of knowing where its file is loaded.
bool function_marks_lack_offset(const FunctionMarks *marks, MarkRole role);

// Lets go of the guest. Call it before the sampler is closed. The times stay.
void function_marks_leave(FunctionMarks *marks);
