# Completion for proctor in PowerShell. Load it with:
#   proctor completion powershell | Out-String | Invoke-Expression

Register-ArgumentCompleter -Native -CommandName proctor, proctor.exe -ScriptBlock {
    param($wordToComplete, $commandAst, $cursorPosition)

    $typed = @()
    $current = ''
    foreach ($element in $commandAst.CommandElements) {
        if ($element.Extent.StartOffset -ge $cursorPosition) { break }
        # Only the text is read, so nothing on the line is evaluated.
        $text = $element.Extent.Text
        if ($element -is [System.Management.Automation.Language.StringConstantExpressionAst]) { $text = $element.Value }
        if ($element.Extent.EndOffset -lt $cursorPosition) { $typed += $text } else { $current = $text }
    }
    if (-not $typed) { return }
    $program = Get-Command -CommandType Application -Name $typed[0], proctor -ErrorAction Ignore | Select-Object -First 1
    if (-not $program) { return }
    $words = @(@($typed | Select-Object -Skip 1) + $current | ForEach-Object { ":$_" })

    $encoding = [Console]::OutputEncoding
    try {
        [Console]::OutputEncoding = [System.Text.UTF8Encoding]::new($false)
        $lines = @(& $program __complete powershell @words 2>$null)
    } finally {
        [Console]::OutputEncoding = $encoding
    }

    if ($lines -and $lines[0] -eq 'programs' -and $current -match '^[\w.+-]+$') {
        return [System.Management.Automation.CompletionCompleters]::CompleteCommand($current, $null, 'Application')
    }
    # With no answers, PowerShell completes paths.
    foreach ($line in $lines | Select-Object -Skip 1) {
        $value, $about = $line -split "`t", 2
        if (-not $about) { $about = $value }
        $insert = $value
        if ($value -notmatch '^(--?)?[A-Za-z][A-Za-z0-9_=-]*$') {
            $insert = "'" + [System.Management.Automation.Language.CodeGeneration]::EscapeSingleQuotedStringContent($value) + "'"
        }
        [System.Management.Automation.CompletionResult]::new($insert, $value, 'ParameterValue', $about)
    }
}
