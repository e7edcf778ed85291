/* After `=>` come the members that a function's loads and stores must be found to touch, and no others. */

#include <stddef.h>

#define KEEP __attribute__((noipa))

struct link { struct link *next, *prev; };
struct point { int x, y; };
struct node {
    long key;
    struct point at;
    struct link link;
    struct node *left, *right;
    unsigned dirty : 1, pinned : 1;
    union { long count; double mean; };
};
struct slot { long key, value, hits; };
typedef struct {
    long length;
    int small[16];
    int large[16];
    struct slot slots[8];
} table;
struct packet { long length; long words[]; };
struct header { long kind; };

struct stats { long hits, misses; struct point corners[4]; } stats;
struct slot pool[4096];
__attribute__((visibility("hidden"))) struct node *root;
char arena[1 << 16];

KEEP void escape(void *pointer) { (void)pointer; }

KEEP int nested(struct node *node) { // => node.at.y
    return node->at.y;
}

KEEP long chased(struct node *node) { // => node.key node.left node.right
    return node->left->right->key;
}

KEEP long listed(struct link *link) { // => node.key
    struct node *node = (struct node *)((char *)link - offsetof(struct node, link));
    return node->key;
}

KEEP void shared_bytes(struct node *node, long count) { // => node.dirty|pinned node.count|mean
    node->pinned = 1;
    escape(node);
    node->count = count;
}

KEEP long indexed(struct slot *slots, long index) { // => slot.value
    return slots[index].value;
}

KEEP long walked(struct slot *slots, long count) { // => slot.hits
    long sum = 0;
    for (long index = 0; index < count; index++)
        sum ^= slots[index].hits;
    return sum;
}

KEEP int member_array(table *table, long index) { // => table.large
    return table->large[index];
}

KEEP long member_array_of_structs(table *table, long index) { // => table.slots[].value
    return table->slots[index].value;
}

KEEP long flexible(struct packet *packet, long index) { // => packet.words
    return packet->words[index];
}

KEEP long through_a_global(void) { // => node.key
    return root->key;
}

KEEP int on_the_stack(int seed) { // => node.at.y node.at.x
    struct node local;
    local.at.y = seed;
    escape(&local);
    escape((void *)(long)local.at.x);
    return 0;
}

KEEP long on_a_realigned_stack(void) { // => slot.hits
    struct slot local __attribute__((aligned(128)));
    escape(&local);
    escape((void *)local.hits);
    return 0;
}

/* None of these can be known. */

KEEP long untyped(void *bytes) { // =>
    return ((long *)bytes)[3];
}

KEEP long payload(struct header *header, long index) { // =>
    return ((long *)(header + 1))[index];
}

KEEP int before_an_array(table *table, long index) { // =>
    return table->large[index - 1];
}

/* Being cold, it has one load for both. */
__attribute__((cold))
KEEP int one_of_two_arrays(table *table, long index, int is_large) { // =>
    int *chosen = is_large ? &table->large[index] : &table->small[index];
    escape(0);
    return *chosen + 1;
}
