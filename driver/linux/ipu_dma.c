// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * The owner's DMA buffers. Their pages enter its address space only by faults,
 * so the driver can take them back at any time.
 */

#include <linux/dma-mapping.h>
#include <linux/mm.h>
#include <linux/scatterlist.h>
#include <linux/slab.h>
#include <linux/version.h>
#include <linux/vmalloc.h>

#include "ipu.h"

/* An mmap offset has the buffer's number above so many bits. */
#define IPU_NUMBER_SHIFT 32
#define IPU_MAX_BUFFERS 65535

/**
 * struct ipu_memory - One buffer.
 * @bytes: Its size, in whole pages.
 * @table: The DMA memory, or NULL once the device has been removed.
 * @copy: What takes its place then, unless memory was short.
 * @pages: The pages of @table.
 */
struct ipu_memory {
	size_t bytes;
	struct sg_table *table;
	void *copy;
	struct page *pages[];
};

static void ipu_take_back(struct ipu *ipu, u64 number, size_t bytes)
{
	unmap_mapping_range(ipu->owner->f_mapping, number << IPU_NUMBER_SHIFT,
			    bytes, true);
}

static void ipu_free_table(struct ipu *ipu, struct ipu_memory *memory)
{
	if (!memory->table)
		return;
	dma_free_noncontiguous(&ipu->pdev->dev, memory->bytes, memory->table,
			       DMA_BIDIRECTIONAL);
	memory->table = NULL;
	ipu->dma_bytes -= memory->bytes;
}

int ipu_allocate(struct ipu *ipu, struct ipu_buffer *request)
{
	const gfp_t flags = GFP_KERNEL | __GFP_NOWARN;
	size_t bytes = PAGE_ALIGN(request->bytes), count = 0;
	struct ipu_memory *memory;
	struct sg_page_iter page;
	u32 number;
	int err;

	if (!ipu->pdev)
		return -ENODEV;
	if (!request->bytes || request->bytes > IPU_MAX_BUFFER_BYTES)
		return -EINVAL;
	/* One owner must not be able to pin all of the memory. */
	if ((ipu->dma_bytes + bytes) / PAGE_SIZE > totalram_pages() / 2)
		return -ENOMEM;
	memory = kvzalloc(struct_size(memory, pages, bytes / PAGE_SIZE), flags);
	if (!memory)
		return -ENOMEM;
	memory->bytes = bytes;
	/* The device sees one range, with an IOMMU or without. */
	memory->table = dma_alloc_noncontiguous(&ipu->pdev->dev, bytes,
						DMA_BIDIRECTIONAL, flags, 0);
	if (!memory->table) {
		kvfree(memory);
		return -ENOMEM;
	}
	ipu->dma_bytes += bytes;
	for_each_sgtable_page(memory->table, &page, 0)
		memory->pages[count++] = sg_page_iter_page(&page);
	request->address = sg_dma_address(memory->table->sgl);

	/* The owner has no way to flush caches. */
	if (dma_need_sync(&ipu->pdev->dev, request->address))
		err = -EOPNOTSUPP;
	else
		err = xa_alloc(&ipu->buffers, &number, memory,
			       XA_LIMIT(1, IPU_MAX_BUFFERS), GFP_KERNEL);
	if (err) {
		ipu_free_table(ipu, memory);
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
	ipu_free_table(ipu, memory);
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
		ipu_free_table(ipu, memory);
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
		if (memory->table)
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
