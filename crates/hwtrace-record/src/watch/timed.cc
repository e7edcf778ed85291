// It throws through `unwound` twice, prints the time, and makes one slow call of the function named.
#include <cstdio>
#include <cstring>
#include <ctime>
#include <unistd.h>

#define FUNCTION extern "C" __attribute__((noinline))

static volatile int sink;
static int (*volatile pointer)(useconds_t) = usleep;

static long long now() {
    timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

FUNCTION int nap(int ms) { return usleep(1000 * ms) + sink; }

FUNCTION void fail_if(bool fails) {
    if (fails) throw 1;
}

// It ends in a tail call.
FUNCTION int unwound(int ms, bool fails) {
    if (fails) nap(ms);
    fail_if(fails);
    return nap(ms);
}

// Its time is spent in a handler, which lies in its cold part.
FUNCTION int catches(int ms) {
    try {
        fail_if(!sink);
    } catch (int) {
        return nap(ms) + 1;
    }
    return 0;
}

FUNCTION int leaves(int ms) {
    if (sink) return 0;
    nap(ms);
    return pointer(0);
}

FUNCTION int forwards(int ms) { return usleep(ms); }

int main(int, char **words) {
    const int slow = 100;
    int caught = 0;
    for (int round = 0; round < 2; round++) {
        try {
            unwound(slow, true);
        } catch (int) {
            caught++;
        }
        // This has the stack pointer of the call that was left, and one of its returns.
        nap(0);
    }
    printf("%lld\n", now());
    if (!strcmp(words[1], "unwound")) unwound(slow, false);
    if (!strcmp(words[1], "catches")) catches(slow);
    if (!strcmp(words[1], "leaves")) leaves(slow);
    return 5 + caught;
}
