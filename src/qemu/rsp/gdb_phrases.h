// Ready-made bytes for talking to a gdbstub without a client, and what to look for in its replies.
#pragma once

// Stops a guest that is running, acknowledges the last reply, and spoils a half-sent packet.
#define GDB_RESYNC "\x03+#00"
#define GDB_CONTINUE "$c#63"
#define GDB_STOP_REPLY "$T"

// Changes nothing in a gdbstub, is a syntax error in QMP, and ends no line on a serial console.
#define GDB_ASK_THREAD "$qC#b4"
#define GDB_THREAD_REPLY "$QC"

// The monitor's commands and their output are in hex.
#define GDB_MONITOR_DONE "$OK#"
#define GDB_ASK_STATUS "$qRcmd,696e666f20737461747573#14"    // "info status"
#define GDB_PAUSED_FOR_A_REASON "7061757365642028"           // "paused ("
#define GDB_AT_BREAKPOINT "28646562756729"                   // "(debug)"
#define GDB_ASK_VERSION "$qRcmd,696e666f2076657273696f6e#e8" // "info version"
#define GDB_VERSION_7 "$O372e"                               // "7."
