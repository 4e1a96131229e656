package winjob

import (
	"errors"
	"os"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

// attributeJobList is PROC_THREAD_ATTRIBUTE_JOB_LIST, which needs Windows 10.
const attributeJobList = 0x0002000D

// Job is a Job Object whose processes end when it is closed, or when the
// process that holds it dies. It is safe for concurrent use, also with Close.
type Job struct {
	// mu keeps a call from using a closed handle's number, which may name something else by then.
	mu     sync.RWMutex
	handle windows.Handle
	closed bool
}

// Option relaxes a Job.
type Option uint32

// AllowBreakaway lets a member start a process outside the Job, with CREATE_BREAKAWAY_FROM_JOB.
const AllowBreakaway Option = windows.JOB_OBJECT_LIMIT_BREAKAWAY_OK

// New makes an empty Job. A member that crashes ends without a dialog.
func New(options ...Option) (*Job, error) {
	handle, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, os.NewSyscallError("CreateJobObject", err)
	}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	flags := &limits.BasicLimitInformation.LimitFlags
	*flags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | windows.JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION
	for _, option := range options {
		*flags |= uint32(option)
	}
	if err := set(handle, windows.JobObjectExtendedLimitInformation, &limits); err != nil {
		_ = windows.CloseHandle(handle)
		return nil, err
	}
	return &Job{handle: handle}, nil
}

func (j *Job) use(do func(windows.Handle) error) error {
	j.mu.RLock()
	defer j.mu.RUnlock()
	if j.closed {
		return os.ErrClosed
	}
	return do(j.handle)
}

// AddTo makes a process that is created with these attributes a member. The Job must stay open until then.
func (j *Job) AddTo(attributes *windows.ProcThreadAttributeListContainer) error {
	return j.use(func(windows.Handle) error {
		return os.NewSyscallError("UpdateProcThreadAttribute", attributes.Update(attributeJobList, unsafe.Pointer(&j.handle), unsafe.Sizeof(j.handle)))
	})
}

// Assign makes a process a member. What it has already started stays outside.
func (j *Job) Assign(process windows.Handle) error {
	return j.use(func(job windows.Handle) error {
		return os.NewSyscallError("AssignProcessToJobObject", windows.AssignProcessToJobObject(job, process))
	})
}

// Contains reports whether the process is or was a member.
func (j *Job) Contains(process windows.Handle) (bool, error) {
	var member int32
	err := j.use(func(job windows.Handle) error {
		if ok, _, err := isProcessInJob.Call(uintptr(process), uintptr(job), uintptr(unsafe.Pointer(&member))); ok == 0 {
			return os.NewSyscallError("IsProcessInJob", err)
		}
		return nil
	})
	return member != 0, err
}

// Terminate ends every member with that exit code. It does not wait for them.
func (j *Job) Terminate(code uint32) error {
	return j.use(func(job windows.Handle) error {
		return os.NewSyscallError("TerminateJobObject", windows.TerminateJobObject(job, code))
	})
}

// Pids lists the members, those of nested Jobs included.
func (j *Job) Pids() (pids []int, err error) {
	type header struct{ assigned, listed uint32 }
	const word = unsafe.Sizeof(uintptr(0))
	const first = unsafe.Sizeof(header{}) / word
	err = j.use(func(job windows.Handle) error {
		for size := uintptr(64); ; size *= 4 {
			buffer := make([]uintptr, size)
			err := query(job, windows.JobObjectBasicProcessIdList, unsafe.Pointer(&buffer[0]), size*word)
			count := (*header)(unsafe.Pointer(&buffer[0]))
			if errors.Is(err, windows.ERROR_MORE_DATA) {
				continue
			}
			if err != nil {
				return err
			}
			for _, pid := range buffer[first:][:count.listed] {
				pids = append(pids, int(pid))
			}
			return nil
		}
	})
	return pids, err
}

// Usage is what a Job's members have used, the ended ones included.
type Usage struct {
	CPU        time.Duration
	PeakMemory int64 // the most bytes that they had committed at one time
}

// Usage reads the Job's accounts.
func (j *Job) Usage() (Usage, error) {
	var accounts struct {
		user, kernel int64 // in units of 100 ns
		_            [2]int64
		_            [4]uint32
	}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	err := j.use(func(job windows.Handle) error {
		return errors.Join(
			query(job, windows.JobObjectBasicAccountingInformation, unsafe.Pointer(&accounts), unsafe.Sizeof(accounts)),
			query(job, windows.JobObjectExtendedLimitInformation, unsafe.Pointer(&limits), unsafe.Sizeof(limits)))
	})
	return Usage{CPU: time.Duration(accounts.user+accounts.kernel) * 100, PeakMemory: int64(limits.PeakJobMemoryUsed)}, err
}

// Close ends the members and releases the Job. A second call does nothing.
func (j *Job) Close() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.closed {
		return nil
	}
	j.closed = true
	// Kill-on-close waits for the last handle, and a member may have taken one.
	_ = windows.TerminateJobObject(j.handle, 1)
	return os.NewSyscallError("CloseHandle", windows.CloseHandle(j.handle))
}
