// Package winjob wraps Windows Job Objects: sets of processes that no member
// can leave, and that end as one. It is empty on other systems, and is not part
// of the Go API, which is child and mcpserver.
//
// To have a process in a Job from its first instruction, start it with the
// attribute that [Job.AddTo] sets, or start it suspended and call [Job.Assign].
package winjob
