/*
 * libipt packets|blocks|instructions MODEL TRACE [FILE OFFSET ADDRESS]...
 *
 * `packets` prints how many there are, `blocks` how many instructions ran, and `instructions` the
 * address of each. MODEL is that of a family 6 CPU, or 0. It stops at the first error.
 */
#include <fcntl.h>
#include <intel-pt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Gives 0 at the end of the trace. */
static int goes_on(int status)
{
	if (status < 0 && status != -pte_eos) {
		fprintf(stderr, "%s\n", pt_errstr(pt_errcode(status)));
		exit(1);
	}
	return status >= 0;
}

static void load(struct pt_image *image, char **files)
{
	struct pt_image_section_cache *cache = pt_iscache_alloc(NULL);

	pt_iscache_set_limit(cache, UINT64_MAX);
	for (; files[0] && files[1] && files[2]; files += 3) {
		uint64_t offset = strtoull(files[1], NULL, 0), address = strtoull(files[2], NULL, 0);
		int section = pt_iscache_add_file(cache, files[0], offset, UINT32_MAX, address);

		goes_on(section);
		goes_on(pt_image_add_cached(image, cache, section, NULL));
	}
}

static void packets(const struct pt_config *config)
{
	struct pt_packet_decoder *decoder = pt_pkt_alloc_decoder(config);
	struct pt_packet packet;
	unsigned long long count = 0;

	if (goes_on(pt_pkt_sync_forward(decoder)))
		while (goes_on(pt_pkt_next(decoder, &packet, sizeof packet)))
			count += packet.type != ppt_pad;
	printf("%llu\n", count);
}

static void blocks(const struct pt_config *config, char **files)
{
	struct pt_block_decoder *decoder = pt_blk_alloc_decoder(config);
	unsigned long long count = 0;

	load(pt_blk_get_image(decoder), files);
	for (int status = pt_blk_sync_forward(decoder); goes_on(status);) {
		struct pt_block block = { 0 };
		struct pt_event event;

		status = status & pts_event_pending ? pt_blk_event(decoder, &event, sizeof event)
						    : pt_blk_next(decoder, &block, sizeof block);
		count += block.ninsn;
	}
	printf("%llu\n", count);
}

static void instructions(const struct pt_config *config, char **files)
{
	struct pt_insn_decoder *decoder = pt_insn_alloc_decoder(config);

	load(pt_insn_get_image(decoder), files);
	for (int status = pt_insn_sync_forward(decoder); goes_on(status);) {
		struct pt_insn instruction = { 0 };
		struct pt_event event;

		status = status & pts_event_pending ? pt_insn_event(decoder, &event, sizeof event)
						    : pt_insn_next(decoder, &instruction, sizeof instruction);
		if (instruction.iclass != ptic_error)
			printf("%llu\n", (unsigned long long)instruction.ip);
	}
}

int main(int count, char **words)
{
	struct pt_config config;
	int file = count < 4 ? -1 : open(words[3], O_RDONLY);
	off_t size = lseek(file, 0, SEEK_END);

	pt_config_init(&config);
	config.begin = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
	if (config.begin == MAP_FAILED) {
		perror("the trace");
		return 2;
	}
	config.end = config.begin + size;
	if (atoi(words[2])) {
		config.cpu = (struct pt_cpu){ .vendor = pcv_intel, .family = 6, .model = atoi(words[2]) };
		pt_cpu_errata(&config.errata, &config.cpu);
	}
	if (!strcmp(words[1], "packets"))
		packets(&config);
	else if (!strcmp(words[1], "blocks"))
		blocks(&config, words + 4);
	else
		instructions(&config, words + 4);
	return 0;
}
