// Preloaded into dummynetd, this asks the verifier for its statistics of each program that the engine really loads.
// It leaves NAME.log and the instructions, NAME.code, in the directory VERIFIER_LOGS.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <linux/bpf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

enum { LOG_STATISTICS = 4 };

static void save(const char *program, const char *suffix, const void *bytes, size_t length) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s.%s", getenv("VERIFIER_LOGS"), program, suffix);
    FILE *file = fopen(path, "w");
    if (!file || fwrite(bytes, 1, length, file) != length || fclose(file)) abort();
}

long syscall(long number, long a, long b, long c, long d, long e, long f) {
    long (*real)(long, ...) = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
    union bpf_attr *load = (union bpf_attr *)b;
    if (number != SYS_bpf || (int)a != BPF_PROG_LOAD || strncmp(load->prog_name, "dummynet", 8) || load->log_level)
        return real(number, a, b, c, d, e, f);

    static char log[1 << 16];
    load->log_level = LOG_STATISTICS;
    load->log_buf = (__u64)log;
    load->log_size = sizeof log;
    long program = real(number, a, b, c);
    if (program >= 0) {
        save(load->prog_name, "log", log, strlen(log));
        save(load->prog_name, "code", (void *)load->insns, load->insn_cnt * sizeof(struct bpf_insn));
    }
    return program;
}
