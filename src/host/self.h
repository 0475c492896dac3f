// The calling process and thread, be they qprof's or, in the plugin, QEMU's.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

// A symbolic link to the program that is running.
#define SELF_PROGRAM "/proc/self/exe"

pid_t self_thread_id(void);

// The name that `ps` and `top` show. That of the first thread is also the process's.
void self_name_thread(const char *name);

// Adds to the niceness of this thread alone.
void self_lower_thread_priority(int niceness);

// For a thread that sleeps and wakes thousands of times a second, and must be on time.
void self_make_thread_punctual(void);

// For a process whose tables keep doubling: the room that they leave goes back to the host.
void self_return_large_blocks(void);

// How many cores this thread may run on; 0 if that is unknown.
unsigned self_core_count(void);

// While this is on, a descendant whose parent ends becomes this process's child.
void self_adopt_orphans(bool adopt);

// Lets that process and its descendants trace this one, where the host allows only ancestors to.
void self_allow_tracer(pid_t tracer);

// Copies from this process's memory, and fails where a load would crash it.
bool self_read(uint64_t address, void *buffer, size_t size);

// What the register in which QEMU's translated code keeps its env held in the calling frame that
// `return_address` leads back to. NULL if there is none, or on a host where that is not known.
const void *self_env_register(const void *return_address);

// A read-only descriptor of this process's memory, in which offsets are addresses; or -1.
int self_open_memory(void);

// Calls `visit` for each readable mapping. `end` is the first address after it.
void self_visit_mappings(void (*visit)(void *context, uint64_t start, uint64_t end), void *context);

// How the kernel names the file of one of KVM's vCPUs, before its id.
#define KVM_VCPU_FILE "anon_inode:kvm-vcpu:"

bool self_file_is_vcpu(int fd);
