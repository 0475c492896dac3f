// A client of QEMU's gdbstub. It never resumes a guest that it did not pause, and changes nothing
// in the stub for longer than one write.
#pragma once

#include "arch/arch.h"
#include "base/setup.h"
#include "qemu/gdb/target_xml.h"
#include "qemu/guard/run_state.h"

#define GDB_MAX_CLUSTERS 16

typedef struct Gdb Gdb;

// All of it must outlast the client.
typedef struct {
    RunState *run;
    Guard *guard;
    Qmp *qmp;     // may be NULL
    Process qemu; // its pid is 0 if unknown
} GdbContext;

// Leaves the guest running or paused as it was.
Gdb *gdb_open(const GdbContext *context, const char *address, GError **error);

// What the stub has told.
typedef struct {
    size_t max_read; // the most bytes that one `m` packet can read
    bool reads_physical;
    bool saw_quit; // QEMU has said that it quits
    // From its monitor, if there is no QMP to ask. Zero stands for unknown.
    QemuVersion version;
    Accelerator accelerator;
    bool confidential;
    bool has_kernel_pit; // see kvm_has_kernel_pit()
} GdbFacts;
const GdbFacts *gdb_facts(const Gdb *gdb);

// Tells the CPU from the stub's description.
const Arch *gdb_arch(const Gdb *gdb, GError **error);

// Resumes the guest if this client has it paused, or leaves that to the guard if the connection is
// broken. Call it before the guard is finished and QMP is closed. `gdb` may be NULL.
void gdb_close(Gdb *gdb);

// Whether an exchange has failed, after which all do.
bool gdb_is_broken(const Gdb *gdb);

// If the connection has closed, gives the guard a new one. True if the stub answered on that.
bool gdb_reconnect(Gdb *gdb);

const TargetXml *gdb_target(const Gdb *gdb);

// That is the first vCPU's. On a board with several clusters of CPUs, each has its own.
const TargetXml *gdb_target_of(const Gdb *gdb, uint32_t cpu);

// Adds a packet to the next exchange, and returns the index of its reply.
unsigned gdb_queue(Gdb *gdb, const char *format, ...) G_GNUC_PRINTF(2, 3);

// Makes the `m` packets that are queued next read physical or virtual addresses, until the end of
// the exchange. Physical ones need GdbFacts.reads_physical.
void gdb_queue_addressing(Gdb *gdb, bool physical);

// Pauses the guest if it runs, sends the queue in one write and gathers the replies. The last
// packet must be one that QEMU always answers.
bool gdb_exchange(Gdb *gdb, GError **error);

// A reply of the last exchange; empty if there was none. It lasts until the next exchange.
const char *gdb_reply(const Gdb *gdb, unsigned index);

// The output of an HMP command, in an exchange of its own. The caller frees it.
char *gdb_monitor(Gdb *gdb, const char *line, GError **error);

// Whether an exchange has paused the guest. If one has not, the pause is the owner's.
bool gdb_holds_guest(const Gdb *gdb);

// If a breakpoint has stopped the guest, makes that pause this client's. It is an exchange.
bool gdb_adopt_trap(Gdb *gdb, GError **error);

// Runs one instruction on one vCPU of a guest that this client holds.
bool gdb_step(Gdb *gdb, uint32_t cpu, GError **error);

// QEMU may announce every pause, and hangs once the socket is full. So a client that makes no
// exchanges has to call this now and then.
void gdb_drop_stop_replies(Gdb *gdb);

// Ends this client's pause, if there is one, and adds its length to *paused_ns.
bool gdb_release(Gdb *gdb, int64_t *paused_ns, GError **error);
