/* Serves 200 made-up requests. Each looks up a price, and remembers it in a table that doubles when full. */
#define KEEP __attribute__((noipa))

struct entry { unsigned item, price; };

static struct entry tables[2][256], *table = tables[0];
static unsigned capacity = 128, used;
static char reply[16];

static KEEP unsigned parse_request(const char *text)
{
	unsigned item = 0;

	while (*text)
		item = 10 * item + *text++ - '0';
	return item;
}

static inline struct entry *slot_of(unsigned item)
{
	unsigned at = item * 2654435761u >> 16;

	while (table[at % capacity].item && table[at % capacity].item != item)
		at++;
	return &table[at % capacity];
}

static KEEP void grow_table(void)
{
	struct entry *old = table;
	unsigned count = capacity;

	table = tables[1];
	capacity *= 2;
	for (unsigned at = 0; at < count; at++)
		if (old[at].item)
			*slot_of(old[at].item) = old[at];
}

static KEEP void cache_insert(unsigned item, unsigned price)
{
	if (++used > capacity * 3 / 4)
		grow_table();
	*slot_of(item) = (struct entry){ item, price };
}

static KEEP unsigned cache_find(unsigned item)
{
	return slot_of(item)->price;
}

static KEEP unsigned compute_price(unsigned item)
{
	for (int round = 0; round < 12; round++)
		item = item * 31 + round;
	return item % 9000 + 1000;
}

static KEEP char *format_number(unsigned number)
{
	char *text = &reply[sizeof reply - 1];

	for (; number; number /= 10)
		*--text = '0' + number % 10;
	return text;
}

static KEEP int handle_request(const char *text)
{
	unsigned item = parse_request(text), price = cache_find(item);

	if (!price) {
		price = compute_price(item);
		cache_insert(item, price);
	}
	return *format_number(price);
}

KEEP int main(void)
{
	for (unsigned request = 0; request < 200; request++)
		handle_request(format_number(1000 + request * 37 % 150));
	return 0;
}

__asm__(".text\n.globl _start\n.type _start, @function\n"
	"_start: call main; mov %eax, %edi; mov $60, %eax; syscall\n.size _start, . - _start");
