// The tables of processes, threads and traps as lines, which `report` and `top` each lay out.
#pragma once

#include "view/display_names.h"
#include "view/report.h"

typedef struct {
    uint64_t weight;
    char *text;
    char *detail;     // to follow it, less prominently; may be empty
    bool bucket;      // it stands for what is not known, or for no task of the guest's
    bool heading;     // lines that are part of it may follow
    const Task *task; // or NULL
} TaskLine;

typedef struct {
    const char *title;
    GArray *lines;
    guint omitted; // by the limit
} TaskLines;

// For REPORT_PROCESSES, REPORT_THREADS and REPORT_TRAPS. The limit leaves out no kind of trap.
TaskLines task_lines_make(const Selection *selection, const DisplayNames *names,
                          const ReportOptions *options);

// The few busiest processes, with small ones of one name summed. None unless there are several.
// `omitted` counts processes.
TaskLines task_lines_of_busiest(const Selection *selection);

void task_lines_clear(TaskLines *lines);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TaskLines, task_lines_clear)

// As in "gzip (pid 81)". `id_name` is "pid" or "tid". The caller frees it.
char *task_label(const char *name, const char *id_name, int64_t id);
