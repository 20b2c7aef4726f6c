// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * The owner's DMA buffers. Their pages enter its address space only by faults,
 * so the driver can take them back at any time.
 */

#include <linux/dma-mapping.h>
#include <linux/mm.h>
#include <linux/scatterlist.h>
#include <linux/slab.h>
#include <linux/sort.h>
#include <linux/version.h>
#include <linux/vmalloc.h>

#include "ipu.h"

/* An mmap offset has the buffer's number above so many bits. */
#define IPU_NUMBER_SHIFT 32
#define IPU_MAX_BUFFERS 65535

/* The most that the page allocator gives at once. */
#define IPU_BLOCK_BYTES (MAX_ORDER_NR_PAGES * PAGE_SIZE)
#define IPU_GFP (GFP_KERNEL | __GFP_NOWARN)

struct ipu_block {
	struct page *page;
	dma_addr_t address;
};

/**
 * struct ipu_memory - One buffer. It has one of @table, @blocks and @copy.
 * @bytes: Its size, in whole pages.
 * @table: DMA memory that was allocated at once.
 * @blocks: DMA memory that was put together from adjacent blocks.
 * @copy: What takes their place after a removal, unless memory was short.
 * @pages: The pages of the DMA memory.
 */
struct ipu_memory {
	size_t bytes;
	struct sg_table *table;
	struct ipu_block *blocks;
	void *copy;
	struct page *pages[];
};

static void ipu_take_back(struct ipu *ipu, u64 number, size_t bytes)
{
	unmap_mapping_range(ipu->owner->f_mapping, number << IPU_NUMBER_SHIFT,
			    bytes, true);
}

static void ipu_free_blocks(struct device *dev, struct ipu_block *blocks,
			    size_t count)
{
	while (count--)
		dma_free_pages(dev, IPU_BLOCK_BYTES, blocks[count].page,
			       blocks[count].address, DMA_BIDIRECTIONAL);
}

static void ipu_free_dma(struct ipu *ipu, struct ipu_memory *memory)
{
	if (!memory->table && !memory->blocks)
		return;
	if (memory->table)
		dma_free_noncontiguous(&ipu->pdev->dev, memory->bytes,
				       memory->table, DMA_BIDIRECTIONAL);
	else
		ipu_free_blocks(&ipu->pdev->dev, memory->blocks,
				DIV_ROUND_UP(memory->bytes, IPU_BLOCK_BYTES));
	kvfree(memory->blocks);
	memory->table = NULL;
	memory->blocks = NULL;
	ipu->dma_bytes -= memory->bytes;
}

static int ipu_compare_blocks(const void *a, const void *b)
{
	const struct ipu_block *first = a, *second = b;

	return first->address < second->address ? -1 : 1;
}

/* Returns the first of so many adjacent blocks, or count if there are none. */
static size_t ipu_find_adjacent(struct ipu_block *blocks, size_t count,
				size_t needed)
{
	size_t first;

	sort(blocks, count, sizeof(*blocks), ipu_compare_blocks, NULL);
	for (first = 0; first + needed <= count; first++) {
		if (blocks[first + needed - 1].address -
			    blocks[first].address ==
		    (needed - 1) * IPU_BLOCK_BYTES)
			return first;
	}
	return count;
}

/*
 * With neither an IOMMU nor a contiguous memory allocator, no call gives more
 * than a block. So this takes blocks until enough of them are adjacent.
 */
static struct ipu_block *ipu_gather_blocks(struct device *dev, size_t needed)
{
	size_t most = 2 * needed + 64, count = 0, first = 0;
	struct ipu_block *blocks = kvcalloc(most, sizeof(*blocks), IPU_GFP);

	while (blocks && first == count && count < most) {
		blocks[count].page = dma_alloc_pages(
			dev, IPU_BLOCK_BYTES, &blocks[count].address,
			DMA_BIDIRECTIONAL, IPU_GFP);
		if (!blocks[count].page)
			break;
		first = ipu_find_adjacent(blocks, ++count, needed);
	}
	ipu_free_blocks(dev, blocks, first);
	if (first == count) {
		kvfree(blocks);
		return NULL;
	}
	ipu_free_blocks(dev, blocks + first + needed, count - first - needed);
	return memmove(blocks, blocks + first, needed * sizeof(*blocks));
}

/* The device sees one range of addresses, with an IOMMU or without. */
static int ipu_allocate_dma(struct ipu *ipu, struct ipu_memory *memory,
			    __u64 *address)
{
	struct device *dev = &ipu->pdev->dev;
	struct sg_page_iter page;
	size_t i = 0;

	memory->table = dma_alloc_noncontiguous(dev, memory->bytes,
						DMA_BIDIRECTIONAL, IPU_GFP, 0);
	if (memory->table) {
		for_each_sgtable_page(memory->table, &page, 0)
			memory->pages[i++] = sg_page_iter_page(&page);
		*address = sg_dma_address(memory->table->sgl);
	} else {
		memory->blocks = ipu_gather_blocks(
			dev, DIV_ROUND_UP(memory->bytes, IPU_BLOCK_BYTES));
		if (!memory->blocks)
			return -ENOMEM;
		for (; i < memory->bytes / PAGE_SIZE; i++)
			memory->pages[i] =
				memory->blocks[i / MAX_ORDER_NR_PAGES].page +
				i % MAX_ORDER_NR_PAGES;
		*address = memory->blocks[0].address;
	}
	ipu->dma_bytes += memory->bytes;
	return 0;
}

int ipu_allocate(struct ipu *ipu, struct ipu_buffer *request)
{
	size_t bytes = PAGE_ALIGN(request->bytes);
	struct ipu_memory *memory;
	u32 number;
	int err;

	if (!ipu->pdev)
		return -ENODEV;
	if (!request->bytes || request->bytes > IPU_MAX_BUFFER_BYTES)
		return -EINVAL;
	/* One owner must not be able to pin all of the memory. */
	if ((ipu->dma_bytes + bytes) / PAGE_SIZE > totalram_pages() / 2)
		return -ENOMEM;
	memory = kvzalloc(struct_size(memory, pages, bytes / PAGE_SIZE),
			  IPU_GFP);
	if (!memory)
		return -ENOMEM;
	memory->bytes = bytes;
	err = ipu_allocate_dma(ipu, memory, &request->address);
	if (!err)
		err = xa_alloc(&ipu->buffers, &number, memory,
			       XA_LIMIT(1, IPU_MAX_BUFFERS), GFP_KERNEL);
	if (err) {
		ipu_free_dma(ipu, memory);
		kvfree(memory);
		return err;
	}
	request->mmap_offset = (u64)number << IPU_NUMBER_SHIFT;
	return 0;
}

int ipu_free(struct ipu *ipu, u64 mmap_offset)
{
	u64 number = mmap_offset >> IPU_NUMBER_SHIFT;
	struct ipu_memory *memory = xa_erase(&ipu->buffers, number);

	if (!memory)
		return -ENOENT;
	ipu_take_back(ipu, number, memory->bytes);
	ipu_free_dma(ipu, memory);
	vfree(memory->copy);
	kvfree(memory);
	return 0;
}

void ipu_free_all(struct ipu *ipu)
{
	struct ipu_memory *memory;
	unsigned long number;

	xa_for_each(&ipu->buffers, number, memory)
		ipu_free(ipu, (u64)number << IPU_NUMBER_SHIFT);
}

/*
 * DMA memory cannot outlive its device. The owner gets copies instead, so that
 * it can go on until it notices the removal.
 */
void ipu_orphan_buffers(struct ipu *ipu)
{
	struct ipu_memory *memory;
	unsigned long number;
	size_t i;

	xa_for_each(&ipu->buffers, number, memory) {
		ipu_take_back(ipu, number, memory->bytes);
		memory->copy = vmalloc(memory->bytes);
		for (i = 0; memory->copy && i < memory->bytes / PAGE_SIZE; i++)
			copy_page(memory->copy + i * PAGE_SIZE,
				  page_address(memory->pages[i]));
		ipu_free_dma(ipu, memory);
	}
}

static vm_fault_t ipu_fault(struct vm_fault *vmf)
{
	const unsigned int shift = IPU_NUMBER_SHIFT - PAGE_SHIFT;
	struct ipu *ipu = vmf->vma->vm_file->private_data;
	size_t index = vmf->pgoff & (BIT(shift) - 1);
	vm_fault_t result = VM_FAULT_SIGBUS;
	struct ipu_memory *memory;
	struct page *page = NULL;

	mutex_lock(&ipu->lock);
	memory = xa_load(&ipu->buffers, vmf->pgoff >> shift);
	if (memory && index < memory->bytes / PAGE_SIZE) {
		if (memory->table || memory->blocks)
			page = memory->pages[index];
		else if (memory->copy)
			page = vmalloc_to_page(memory->copy +
					       index * PAGE_SIZE);
	}
	if (page)
		result = vmf_insert_pfn(vmf->vma, vmf->address,
					page_to_pfn(page));
	mutex_unlock(&ipu->lock);
	return result;
}

static const struct vm_operations_struct ipu_vm_operations = {
	.fault = ipu_fault,
};

int ipu_mmap(struct file *file, struct vm_area_struct *vma)
{

	const vm_flags_t flags =
		VM_PFNMAP | VM_IO | VM_DONTEXPAND | VM_DONTDUMP;

	if (!(vma->vm_flags & VM_SHARED))
		return -EINVAL;
#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 3, 0)
	vm_flags_set(vma, flags);
#else
	vma->vm_flags |= flags;
#endif
	vma->vm_ops = &ipu_vm_operations;
	return 0;
}
